"""Says why a call's arguments do not fit its signature."""

import ast


def describe_misfit(signature: str, positional_count: int, keywords: list[str]) -> str:
    """`signature` is a method's, as nanobind writes it. The count omits `self` and `comm`."""
    function = ast.parse(f"def {signature}: ...").body[0]
    assert isinstance(function, ast.FunctionDef)
    parameters = function.args
    positional = [one.arg for one in parameters.args if one.arg not in ("self", "comm")]
    known = positional + [one.arg for one in parameters.kwonlyargs]
    for keyword in keywords:
        if keyword not in known:
            return f"unknown keyword {keyword!r}"
        if keyword in positional[:positional_count]:
            return f"{keyword!r} is given both by position and as a keyword"
    required = positional[: len(positional) - len(parameters.defaults)]
    if missing := [repr(name) for name in required[positional_count:] if name not in keywords]:
        return f"missing argument {' and '.join(missing)}"
    comms = [one.arg for one in parameters.args].count("comm")
    given, taken = comms + positional_count, comms + len(positional)
    return f"too many positional arguments: {given}, where it takes {taken}"
