"""`meta/stats.json` of a LeRobot dataset in format v3.0."""

from ogive.core.errors import missing_extra

try:
    import pyarrow.parquet as _  # noqa: F401
except ImportError as error:
    raise missing_extra("reading a LeRobot dataset needs pyarrow", "tables") from error
