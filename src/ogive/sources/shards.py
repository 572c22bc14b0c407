def resolve(files, on_bad):
    return files


def note_copies(entries, keys):
    pass
