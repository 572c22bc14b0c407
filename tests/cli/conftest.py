from cli_fixtures import _in_an_empty_folder, labelled_scenes, ogive, pictures, trips  # noqa: F401
