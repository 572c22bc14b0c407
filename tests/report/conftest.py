from cli_fixtures import _in_an_empty_folder, ogive, pictures  # noqa: F401
