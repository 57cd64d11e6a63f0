"""The bank's own tables. Nothing here knows of agents."""

import hashlib
import hmac
import secrets

from sqlalchemy import ForeignKey, create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker

DEMO_PASSWORD = "demo"


class Base(DeclarativeBase):
    pass


class User(Base):
    __tablename__ = "users"
    name: Mapped[str] = mapped_column(primary_key=True)
    salt: Mapped[bytes]
    password: Mapped[bytes]
    is_staff: Mapped[bool] = mapped_column(default=False)
    cents: Mapped[int] = mapped_column(default=0)
    is_frozen: Mapped[bool] = mapped_column(default=False)


class Login(Base):
    __tablename__ = "logins"
    digest: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(ForeignKey(User.name))


def connect(url):
    """A maker of sessions. A new database gets two customers and a member of staff."""
    engine = create_engine(url)
    Base.metadata.create_all(engine)
    sessions = sessionmaker(engine)
    with sessions.begin() as db:
        if not db.scalar(select(User.name).limit(1)):
            db.add_all(
                [_user("ada", cents=250_000), _user("ben", cents=40_000), _user("staff", is_staff=True)]
            )
    return sessions


def log_in(db, name, password):
    """A token for a cookie, or None."""
    user = db.get(User, name)
    if not user or not hmac.compare_digest(user.password, _hashed(password, user.salt)):
        return None
    token = secrets.token_urlsafe()
    db.add(Login(digest=_digest(token), name=name))
    db.commit()
    return token


def logged_in(db, token):
    login = db.get(Login, _digest(token))
    return login and db.get(User, login.name)


def _user(name, **fields):
    salt = secrets.token_bytes(16)
    return User(name=name, salt=salt, password=_hashed(DEMO_PASSWORD, salt), **fields)


def _hashed(password, salt):
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=1)


def _digest(token):
    return hashlib.sha256(token.encode()).hexdigest()
