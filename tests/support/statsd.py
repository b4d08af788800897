"""A StatsD server on loopback that keeps what it is sent."""

import socketserver
import threading


class StatsdListener:
    def __init__(self):
        self._lines = lines = []

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                lines.extend(self.request[0].decode().splitlines())

        self._server = socketserver.UDPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def clear(self):
        self._lines.clear()

    def values(self, name):
        """Counts, or milliseconds."""
        entries = (line.partition("|")[0].rpartition(":") for line in list(self._lines))
        return [float(value) for key, _, value in entries if key == f"airflow.{name}"]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
