"""The web app: customers chat, and staff approve payments and take conversations over."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, Cookie, Depends, FastAPI, HTTPException, Response
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from sqlalchemy.orm import Session

from examples.bank import database
from examples.bank.agents import GUARDS, desk, triage
from swarm import AsyncSwarm, errors
from swarm.history import visible

Text = Annotated[str, Body(embed=True, min_length=1, max_length=4000)]
REFUSALS = {
    errors.PendingError: (409, "A payment awaits approval. Please write again after that."),
    errors.BusyError: (409, "The conversation is being answered. Try again in a moment."),
    errors.UnknownConversationError: (404, "There is no such conversation."),
    errors.ResumeError: (400, None),  # Only staff decide, and its text says what was wrong.
    errors.UsageError: (400, "That cannot be used."),
}


def build(url="sqlite:///bank.db", provider=None):
    sessions = database.connect(url)
    client = AsyncSwarm(provider=provider, store=url, agents=[triage], middleware=GUARDS)
    app = FastAPI()

    def session():
        with sessions() as db:
            yield db

    Db = Annotated[Session, Depends(session)]

    def user(db: Db, token: Annotated[str, Cookie()] = ""):
        if found := database.logged_in(db, token):
            return found
        raise HTTPException(401, "Please log in.")

    def customer_name(found: Annotated[database.User, Depends(user)]):
        return found.name

    def staff_name(found: Annotated[database.User, Depends(user)]):
        if not found.is_staff:
            raise HTTPException(403, "This is for staff.")
        return found.name

    Customer, Staff = Annotated[str, Depends(customer_name)], Annotated[str, Depends(staff_name)]

    @app.post("/login")
    def log_in(name: Text, password: Text, db: Db, response: Response):
        if not (token := database.log_in(db, name, password)):
            raise HTTPException(401, "The name or the password is wrong.")
        response.set_cookie("token", token, httponly=True, samesite="strict")

    # Each customer has one conversation, under their own name.
    @app.post("/chat")
    async def chat(text: Text, name: Customer, db: Db):
        messages, context = [{"role": "user", "content": text}], {"customer": name, "db": db}
        stream = await client.run(triage, messages, context, max_turns=10, stream=True, conversation_id=name)
        await stream.start()  # A refusal is raised here, while it can still be the status.
        return StreamingResponse(stream.texts(), media_type="text/plain")

    @app.get("/chat")
    async def read_chat(name: Customer):
        try:
            stored = await client.peek(name)
        except errors.UnknownConversationError:
            return {"messages": [], "stop_reason": None}
        return {"messages": visible(stored.messages), "stop_reason": stored.stop_reason}

    @app.get("/office")
    def work(_: Staff):
        return {"calls": client.store.pending(), "desk": [each.id for each in client.store.list(agent=desk)]}

    @app.get("/office/{customer}")
    async def read_customers_chat(customer: str, _: Staff):
        return await read_chat(customer)

    @app.post("/office/{customer}/approve")
    async def approve(customer: str, call: Text, arguments: dict[str, Any], name: Staff, db: Db):
        (shown,) = [each.arguments for each in (await client.peek(customer)).pending if each.id == call] or [
            None
        ]
        decision = {"approve": [call]} if arguments == shown else {"edit": {call: arguments}}
        await client.resume(customer, by=name, context_variables={"customer": customer, "db": db}, **decision)

    @app.post("/office/{customer}/deny")
    async def deny(customer: str, call: Text, name: Staff, db: Db):
        await client.resume(
            customer, deny=[call], by=name, context_variables={"customer": customer, "db": db}
        )

    @app.post("/office/{customer}/reply")
    async def reply(customer: str, text: Text, name: Staff):
        await client.update(customer, messages=[{"role": "assistant", "content": text}], by=name)

    @app.post("/office/{customer}/hand-back")
    async def hand_back(customer: str, name: Staff):
        await client.update(customer, agent=triage, by=name)

    def refuse(request, error):
        status, text = next(REFUSALS[kind] for kind in type(error).__mro__ if kind in REFUSALS)
        return JSONResponse({"detail": text or str(error)}, status)

    for kind in REFUSALS:
        app.add_exception_handler(kind, refuse)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("pages"), html=True))
    return app
