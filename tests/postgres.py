"""A throwaway PostgreSQL from the installed binaries, or the server at SWARM_TEST_POSTGRES_URL.

`with postgres.database() as url:` gives an empty database. The server starts on first use, and ends
with this process. Where there is none, the test is skipped.
"""

import atexit
import functools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url


def binaries():
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return Path(on_path).resolve().parent if on_path else debian[-1].parent if debian else None


def available():
    return bool(os.environ.get("SWARM_TEST_POSTGRES_URL") or binaries())


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _at(url, port):
    return make_url(url).set(host="127.0.0.1", port=port).render_as_string(hide_password=False)


@functools.cache
def server_url(durable):
    if url := os.environ.get("SWARM_TEST_POSTGRES_URL"):
        return url
    if not available():
        pytest.skip("no PostgreSQL: install it, or set SWARM_TEST_POSTGRES_URL")
    home = tempfile.mkdtemp(prefix="swarm-postgres-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    owner = {"cwd": home}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        shutil.chown(home, "nobody")
        owner["user"] = "nobody"
    data, password = f"{home}/data", uuid.uuid4().hex
    Path(home, "password").write_text(password)
    setup = [
        "-D",
        data,
        "-U",
        "swarm",
        "-A",
        "password",
        "--pwfile=password",
        "-E",
        "UTF8",
        "--no-locale",
        "-N",
    ]
    subprocess.run([binaries() / "initdb", *setup], check=True, stdout=subprocess.DEVNULL, **owner)
    port = _free_port()
    settings = ["-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", home, *([] if durable else ["-F"])]
    with open(f"{home}/log", "w") as log:
        server = subprocess.Popen([binaries() / "postgres", *settings], stdout=log, stderr=log, **owner)
    atexit.register(lambda: (server.send_signal(signal.SIGQUIT), server.wait()))
    url = f"postgresql://swarm:{password}@127.0.0.1:{port}/postgres"
    while server.poll() is None:
        try:
            psycopg.connect(url).close()
            return url
        except psycopg.OperationalError:
            time.sleep(0.05)
    raise RuntimeError(f"PostgreSQL did not start:\n{Path(home, 'log').read_text()}")


@contextmanager
def database(durable=False):
    """Benchmarks want `durable`. Tests do without fsync, which only matters if the machine itself dies."""
    server, name = server_url(durable), f"swarm_test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield make_url(server).set(database=name).render_as_string(hide_password=False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def outage(url):
    """To its clients, the database is down for the length of the block."""
    name = make_url(url).database
    with psycopg.connect(server_url(False), autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        try:
            yield
        finally:
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def advisory_locks(url):
    """How many are held in that database."""
    count = (
        "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database "
        "WHERE locktype = 'advisory' AND datname = current_database()"
    )
    with psycopg.connect(url) as connection:
        return connection.execute(count).fetchone()[0]


@contextmanager
def pooler(url, mode, size=20, **settings):
    """The same database, through a real PgBouncer."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if not program:
        pytest.skip("no PgBouncer")
    target, port = make_url(url), _free_port()
    with tempfile.TemporaryDirectory(prefix="swarm-pgbouncer-") as home:
        settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
        settings |= {"auth_type": "plain", "auth_file": "users", "pool_mode": mode, "default_pool_size": size}
        lines = ["[databases]", f"* = host={target.host} port={target.port or 5432}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        Path(home, "ini").write_text("\n".join(lines))
        Path(home, "users").write_text(f'"{target.username}" "{target.password or ""}"')
        owner = {}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(home, "nobody")
            owner["user"] = "nobody"
        process = subprocess.Popen([program, "-q", "ini"], cwd=home, **owner)
        try:
            while not _listens(port):
                assert process.poll() is None, "PgBouncer did not start."
                time.sleep(0.01)
            yield _at(url, port)
        finally:
            process.kill()
            process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def relay(url):
    """The same database, and an event. While that is clear, the database seems to hang."""
    target, flowing = make_url(url), threading.Event()
    flowing.set()

    def forward(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                flowing.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while True:
                near = listener.accept()[0]
                far = socket.create_connection((target.host, target.port or 5432))
                sockets.extend((near, far))
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=forward, args=(source, sink), daemon=True).start()

    listener = socket.create_server(("127.0.0.1", 0))
    sockets = [listener]
    threading.Thread(target=accept, daemon=True).start()
    try:
        yield _at(url, listener.getsockname()[1]), flowing
    finally:
        flowing.set()
        for each in sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)  # Closing alone would not wake its thread.
