"""What a request's function is, and the types of its values. docs/events.md describes the lines."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any, TypeVar

import shapely
from pydantic import BaseModel, BeforeValidator, ConfigDict, validate_call

from backend.errors import RSDetectorError

Function = TypeVar("Function", bound=Callable[..., Any])
Bounds = tuple[float, float, float, float]
"""West, south, east and north, in the CRS of the result file."""
Shape = Annotated[shapely.Geometry, BeforeValidator(lambda wkb: shapely.from_wkb(wkb))]
"""Sent as WKB in hexadecimal."""

_requests: dict[str, Callable[..., Any]] = {}


class Value(BaseModel):
    """A structured parameter."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)


def request(function: Function) -> Function:
    """Offer a function as the request `module.function`.

    It takes a `Reporter`, and then the request's parameters, converted to their annotated types. It returns
    JSON types. Requests run side by side on threads. When one is cancelled, its reporter raises
    `KeyboardInterrupt`.
    """
    name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
    _requests[name] = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)
    return function


def find_request(name: str) -> Callable[..., Any]:
    """A request's module is imported at its first use, so that the process starts quickly."""
    module = name.partition(".")[0]
    if module.isidentifier() and find_spec(f"{__package__}.{module}"):
        import_module(f"{__package__}.{module}")
    if name not in _requests:
        raise RSDetectorError(f"The backend has no request {name}. Install the same version as the plugin's.")
    return _requests[name]
