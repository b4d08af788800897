"""Reads a task's log as Airflow's UI does, which takes a marker anywhere in a record."""


def groups_of(story):
    """Each group's lines by its title. It fails if groups nest, repeat or are left open."""
    groups, lines = {}, None
    for record in story.lines:
        text = record.partition(" ")[2]
        if "::group::" in text:
            title = text.partition("::group::")[2]
            assert lines is None
            assert title not in groups
            lines = groups[title] = []
        elif "::endgroup::" in text:
            assert lines is not None
            lines = None
        elif lines is not None:
            lines += text.splitlines()
    assert lines is None
    return groups
