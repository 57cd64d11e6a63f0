"""Pydantic records of runs, chat traffic and MCP connections."""

from .base_schemas import UsageInfo
from .mcp import MCPConnection, MultipleMCPConnections
from .steps import ManySteps, Step, taken_handoffs

__all__ = ["MCPConnection", "ManySteps", "MultipleMCPConnections", "Step", "UsageInfo", "taken_handoffs"]
