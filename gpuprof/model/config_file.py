"""Reads GPUOptions from a file that holds them alone, or inside TensorFlow's ConfigProto.

Our schema has only part of TensorFlow's, so parsers must skip unknown fields, and would skip a
misspelt one too. The names (or, in binary, the wire types) are therefore checked first. They also
tell which of the two messages the file holds.
"""

import difflib
import json
import re
from collections.abc import Collection
from pathlib import Path

import webencodings
from google.protobuf import empty_pb2, json_format, text_format
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from gpuprof.model.errors import GpuprofError, UsageError
from gpuprof.model.options import GPUOptions
from gpuprof.model.sizes import MIB
from gpuprof.model.wire import options_from_proto
from gpuprof.proto import options_pb2

MAX_CONFIG_BYTES = MIB

_VARINT, _FIXED64, _BYTES = 0, 1, 2
# TensorFlow's fields: number, name and wire type.
_GPU_OPTIONS = {
    1: ("per_process_gpu_memory_fraction", _FIXED64),
    2: ("allocator_type", _BYTES),
    3: ("deferred_deletion_bytes", _VARINT),
    4: ("allow_growth", _VARINT),
    5: ("visible_device_list", _BYTES),
    6: ("polling_active_delay_usecs", _VARINT),
    7: ("polling_inactive_delay_msecs", _VARINT),
    8: ("force_gpu_compatible", _VARINT),
    9: ("experimental", _BYTES),
}
_CONFIG_PROTO = {
    1: ("device_count", _BYTES),
    2: ("intra_op_parallelism_threads", _VARINT),
    3: ("placement_period", _VARINT),
    4: ("device_filters", _BYTES),
    5: ("inter_op_parallelism_threads", _VARINT),
    6: ("gpu_options", _BYTES),
    7: ("allow_soft_placement", _VARINT),
    8: ("log_device_placement", _VARINT),
    9: ("use_per_session_threads", _VARINT),
    10: ("graph_options", _BYTES),
    11: ("operation_timeout_in_ms", _VARINT),
    12: ("session_inter_op_thread_pool", _BYTES),
    13: ("rpc_options", _BYTES),
    14: ("cluster_def", _BYTES),
    15: ("isolate_session_state", _VARINT),
    16: ("experimental", _BYTES),
    17: ("share_cluster_devices_in_session", _VARINT),
    18: ("pluggable_device_options", _BYTES),
}
_OPTION_NAMES = {name for name, _ in _GPU_OPTIONS.values()}
_CONFIG_NAMES = {name for name, _ in _CONFIG_PROTO.values()}


def read_config(path: Path) -> GPUOptions:
    parsers = {".pbtxt": _from_text, ".txtpb": _from_text, ".json": _from_json, ".pb": _from_binary}
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise GpuprofError(
            f"cannot read the config {path}: {error.strerror}; check the path and its permissions"
        ) from None
    try:
        if len(content) > MAX_CONFIG_BYTES:
            raise UsageError("it is over the limit of 1 MiB: is this the right file?")
        if (parse := parsers.get(path.suffix.lower())) is None:
            raise UsageError("its name does not tell its format: end it in .pbtxt, .pb or .json")
        return options_from_proto(parse(content))
    except UsageError as error:
        problem = str(error)
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text: save it as UTF-8, or name a binary file .pb"
    except json.JSONDecodeError as error:
        problem = f"it is not valid JSON ({error}): correct it there"
    except (text_format.ParseError, json_format.ParseError, ValueError, RecursionError) as error:
        problem = f"{str(error).splitlines()[0][:200].rstrip('.')}; correct it there"
    except OverflowError:
        problem = "a number in it is too large: correct it there"
    except DecodeError:
        problem = "it is not a whole binary proto: write it again, or name a text file .pbtxt"
    raise UsageError(f"config {path}: {problem}")


def _from_text(content: bytes) -> options_pb2.GPUOptions:
    text, _ = webencodings.decode(content, "utf-8", "strict")
    config = options_pb2.ConfigProto()
    whole = _is_config_proto(*_names_in_text(text))
    text_format.Parse(text, config if whole else config.gpu_options, allow_unknown_field=True)
    return config.gpu_options


def _from_json(content: bytes) -> options_pb2.GPUOptions:
    document = json.loads(content)
    if not isinstance(document, dict):
        raise UsageError('it is not a JSON object: write it like {"visible_device_list": "0"}')
    nested = document.get("gpu_options", document.get("gpuOptions")) or {}
    if not isinstance(nested, dict):
        raise UsageError("gpu_options is not a JSON object: put its fields in braces")
    whole = _is_config_proto(_snake_case(document), _snake_case(nested))
    return json_format.ParseDict(
        nested if whole else document, options_pb2.GPUOptions(), ignore_unknown_fields=True
    )


def _from_binary(content: bytes) -> options_pb2.GPUOptions:
    fields = UnknownFieldSet(empty_pb2.Empty.FromString(content))
    found = {
        (field.field_number, field.wire_type)
        for field in map(fields.__getitem__, range(len(fields)))
    }
    fits_options = found <= {(number, wire) for number, (_, wire) in _GPU_OPTIONS.items()}
    fits_config = all(
        number not in _CONFIG_PROTO or _CONFIG_PROTO[number][1] == wire for number, wire in found
    ) and (not found or any(number in _CONFIG_PROTO for number, _ in found))
    if fits_options == fits_config:
        fit = "both GPUOptions and ConfigProto" if fits_options else "no GPUOptions or ConfigProto"
        raise UsageError(f"its bytes fit {fit}: save it as text, in a .pbtxt file")
    if fits_options:
        return options_pb2.GPUOptions.FromString(content)
    return options_pb2.ConfigProto.FromString(content).gpu_options


def _is_config_proto(top_names: Collection[str], option_names: Collection[str]) -> bool:
    """Tell the two messages apart by their field names, and refuse a misspelt GPU option."""
    whole = any(name in _CONFIG_NAMES - _OPTION_NAMES for name in top_names)
    for name in option_names if whole else top_names:
        if name not in _OPTION_NAMES:
            close = _closest(name, 0.6)
            fix = f"did you mean {close}?" if close else "remove it, or see gpuprof agent --help"
            raise UsageError(f"'{name}' is not a GPU option: {fix}")
    # Any other name may be a field of a newer TensorFlow.
    for name in top_names if whole else ():
        if name not in _CONFIG_NAMES and (close := _closest(name, 0.85)):
            place = "" if close == "gpu_options" else ", inside gpu_options"
            raise UsageError(
                f"'{name}' is not a field of ConfigProto: did you mean {close}{place}?"
            )
    return whole


def _closest(name: str, likeness: float) -> str | None:
    candidates = [*_OPTION_NAMES, "gpu_options"]
    return next(iter(difflib.get_close_matches(name.lower(), candidates, 1, likeness)), None)


def _names_in_text(text: str) -> tuple[list[str], list[str]]:
    """The field names at the top level, and those directly inside gpu_options."""
    top: list[str] = []
    nested: list[str] = []
    tokens = text_format.Tokenizer(text.splitlines())
    depth, previous = 0, ""
    while not tokens.AtEnd():
        token = tokens.token
        if re.match(r"\w", token) and previous not in (":", "-"):
            if depth == 0:
                top.append(token)
            elif depth == 1 and top[-1:] == ["gpu_options"]:
                nested.append(token)
        depth += (token in ("{", "<", "[")) - (token in ("}", ">", "]"))
        previous = token
        tokens.NextToken()
    return top, nested


def _snake_case(names: Collection[str]) -> list[str]:
    """Undo JSON's lowerCamelCase. Any other spelling stays, so that it is refused."""
    return [
        re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)
        if re.fullmatch("[a-z][a-zA-Z]*", name)
        else name
        for name in names
    ]
