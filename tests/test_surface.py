"""The public names, as released. Add to `surface.txt`; never change a line of it."""

import collections
import dataclasses
import enum
import inspect
from pathlib import Path

import jaxmdp

FOLDER = Path(__file__).parent


def signature(function):
    full = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in full.parameters.values()]
    return str(full.replace(parameters=bare, return_annotation=full.empty))


def public_objects(module=jaxmdp):
    for name in module.__all__:
        found = getattr(module, name)
        if inspect.ismodule(found):
            yield from public_objects(found)
        else:
            yield f"{module.__name__}.{name}", found


def describe(name, found):
    if isinstance(found, enum.EnumType):
        yield from (f"{name}.{member.name} = {member.value}" for member in found)
    else:
        yield name + signature(found)
    if not inspect.isclass(found):
        return
    fields = dataclasses.fields(found) if dataclasses.is_dataclass(found) else ()
    ours = [base for base in found.__mro__ if base.__module__.startswith("jaxmdp")]
    for key, member in collections.ChainMap(*map(vars, ours)).items():
        if key.startswith("_") or key in {field.name for field in fields}:
            continue
        if isinstance(member, property):
            yield f"{name}.{key}"
        elif inspect.isroutine(member):
            yield f"{name}.{key}{signature(getattr(found, key))}"


def surface():
    return [line for pair in public_objects() for line in describe(*pair)]


def test_every_public_signature_is_as_released():
    assert surface() == (FOLDER / "surface.txt").read_text("utf-8").splitlines()


def test_every_public_name_is_documented():
    page = (FOLDER.parent / "docs" / "api.md").read_text("utf-8")
    for name, found in public_objects():
        assert found.__doc__, name
        assert f"`{name.rpartition('.')[2]}" in page, name
