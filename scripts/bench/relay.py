"""A network between a client and a server on loopback."""

from __future__ import annotations

import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass


@dataclass
class Traffic:
    round_trips: int = 0
    sent: int = 0
    received: int = 0


class Relay:
    """Stands before a server, counts what passes, and holds each byte back for half of `latency`.

    A connection takes one round trip more, as TCP's does. Bandwidth has no limit.
    """

    def __init__(self, target: int, latency: float = 0.0) -> None:
        self.target, self.latency, self.traffic = target, latency, Traffic()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            threading.Thread(target=self.serve, args=(self.listener.accept()[0],), daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        time.sleep(self.latency)
        asked = threading.Event()

        def count_question(size: int) -> None:
            self.traffic.sent += size
            asked.set()

        def count_answer(size: int) -> None:
            self.traffic.received += size
            self.traffic.round_trips += asked.is_set()
            asked.clear()

        with client, socket.create_connection(("127.0.0.1", self.target)) as server:
            answers = threading.Thread(target=self.carry, args=(server, client, self.latency / 2, count_answer))
            answers.start()
            self.carry(client, server, 0, count_question)
            answers.join()

    def carry(self, source: socket.socket, sink: socket.socket, wait: float, count: Callable[[int], None]) -> None:
        """The server learns of a connection half a round trip after the client, which `wait` stands for."""
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        pieces: queue.Queue[tuple[float, bytes]] = queue.Queue()

        def receive() -> None:
            time.sleep(wait)
            with suppress(OSError):
                while data := source.recv(1 << 20):
                    count(len(data))
                    pieces.put((time.perf_counter() + self.latency / 2, data))
            pieces.put((0, b""))

        threading.Thread(target=receive, daemon=True).start()
        with suppress(OSError):
            while (piece := pieces.get())[1]:
                time.sleep(max(0, piece[0] - time.perf_counter()))
                sink.sendall(piece[1])
            sink.shutdown(socket.SHUT_WR)
