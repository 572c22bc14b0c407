"""Each operator takes the arguments that DALI's schema lists, and converts them alike."""

import inspect
from functools import reduce
from types import ModuleType

import dali_table
import pytest
from nvidia import dali

from ogive.compat.dali import ops
from ogive.compat.dali._catalog import CATALOG, HINTS
from ogive.compat.dali._conversions import kind_of

OWN = {
    "kaldi_fbank",
    "whisper_log_mel",
    "dl_tensor_python_function",
    "external_source",
    "python_function",
    "where",
}
"""DALI writes these in Python, or lacks them."""
KINDS = {"BOOL": bool, "INT32": int, "INT64": int, "UINT8": int, "UINT32": int, "FLOAT": float}
FILTERS = {"interp_type", "min_filter", "mag_filter"}
"""These take a name, or a number for each sample."""
each_entry = pytest.mark.parametrize(
    "entry", [x for x in CATALOG if x.name not in OWN], ids=lambda x: x.name
)


def schema_of(name):
    return dali.backend.GetSchema(reduce(getattr, name.split("."), dali.fn)._schema_name)


@each_entry
def test_names(entry):
    offered = {*entry.arguments, *entry.ignored, *HINTS, *entry.renamed}
    assert set(schema_of(entry.name).GetArgumentNames()) - offered == set()
    for name in entry.difference.old_names.split():
        assert schema_of(name).IsDeprecated()


@each_entry
def test_kinds(entry):
    schema, parameters = schema_of(entry.name), inspect.signature(entry.native).parameters
    names = (entry.arguments.keys() & set(schema.GetArgumentNames())) - FILTERS
    declared = {name: schema.GetArgumentType(name).name for name in names}
    assert {name: kind_of(entry.name, parameters[name]) for name in names} == {
        name: KINDS.get(kind.removesuffix("_VEC").strip("_")) for name, kind in declared.items()
    }


def test_classes_are_spelled_as_in_dali():
    def unknown(ours, theirs):
        for name in ours.__all__:
            if not hasattr(theirs, name):
                yield name
            elif isinstance(inner := getattr(ours, name), ModuleType):
                yield from unknown(inner, getattr(theirs, name))

    assert list(unknown(ops, dali.ops)) == ["KaldiFbank", "Where", "WhisperLogMel"]


def test_the_published_table_has_every_current_operator():
    schemas = map(dali.backend.TryGetSchema, dali.ops.cpu_ops())
    current = [x for x in schemas if x and not (x.IsDeprecated() or x.IsDocHidden())]
    names = {dali.ops._names._op_name(x.Name(), "fn") for x in current}
    assert names - {entry.name for entry in CATALOG} == set(dali_table.LACKING)
