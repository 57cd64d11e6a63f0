"""The engine. It is private: only `core` and `compat` import it. Begin with loop.py."""
