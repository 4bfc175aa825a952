"""Language tags."""


def bare_code(tag: str) -> str:
    """The language of a tag such as pt_BR or zh-Hant, without its region or script."""
    return tag.strip().lower().replace("_", "-").partition("-")[0]
