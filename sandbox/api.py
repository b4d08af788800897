"""The few requests the sandbox makes of its own API server."""

import json
import ssl
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from sandbox.credentials import admin_token
from sandbox.errors import SandboxError
from sandbox.state import State

Object = dict[str, Any]


class ApiError(SandboxError):
    """A request was refused, or, with no `status`, went unanswered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, state: State, server: str) -> None:
        self._address = urlsplit(server).netloc
        self._tls = ssl.create_default_context(cafile=state.config / "ca.crt")
        self._authorization = f"Bearer {admin_token(state)}"

    def answers(self, path: str) -> bool:
        try:
            self._request("GET", path)
        except ApiError:
            return False
        return True

    def conditions(self, path: str) -> dict[str, Object]:
        """Return an object's conditions by type; none while it does not exist."""
        try:
            status = json.loads(self._request("GET", path)).get("status", {})
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return {}
            raise
        return {condition["type"]: condition for condition in status.get("conditions") or []}

    def holds(self, path: str, condition: str) -> bool:
        return self.conditions(path).get(condition, {}).get("status") == "True"

    def apply(self, path: str, manifest: Object) -> None:
        """Create or update the object, naming it after the end of its path."""
        metadata = manifest.get("metadata", {}) | {"name": path.rpartition("/")[2]}
        named = manifest | {"metadata": metadata}
        self._request("PATCH", f"{path}?fieldManager=sandbox&force=true", named)

    def delete(self, path: str) -> None:
        self._request("DELETE", path)

    def _request(self, method: str, path: str, manifest: Object | None = None) -> bytes:
        headers = {"Authorization": self._authorization}
        if manifest:
            headers["Content-Type"] = "application/apply-patch+yaml"
        connection = HTTPSConnection(self._address, context=self._tls, timeout=60)
        try:
            connection.request(method, path, json.dumps(manifest) if manifest else None, headers)
            response = connection.getresponse()
            content = response.read()
        except (OSError, HTTPException) as error:
            raise ApiError(f"{method} {path} got no answer: {error}") from error
        finally:
            connection.close()
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise ApiError(f"{method} {path} was refused: {content.decode()}", response.status)
        return content
