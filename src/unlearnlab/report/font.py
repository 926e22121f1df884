"""A small copy of Matplotlib's font. Each PDF cuts its own letters out of the font, which is slow in the whole one."""

import io
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.font_manager import FontEntry, fontManager

from unlearnlab._files import write_whole

_WHOLE = "DejaVu Sans"
_SMALL = "unlearnlab-latin-1"  # names its file too, so raise the number when the copy changes
_LETTERS = [*range(0x20, 0x7F), *range(0xA0, 0x100), *map(ord, "Δ−…")]


@cache
def families() -> list[str]:
    """In order of preference: any letter that the small font lacks comes from the whole one."""
    path = Path(matplotlib.get_cachedir(), f"{_SMALL}-{matplotlib.__version__}.ttf")
    try:
        if not path.exists():
            write_whole(path, _small_font())
    except OSError:
        return [_WHOLE]
    fontManager.ttflist.append(FontEntry(fname=str(path), name=_SMALL, size="scalable"))
    return [_SMALL, _WHOLE]


def _small_font() -> bytes:
    """With its kerning, and without the tables that shape other scripts."""
    from fontTools import subset

    options = subset.Options(glyph_names=True, legacy_kern=True, notdef_outline=True, recommended_glyphs=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    content = io.BytesIO()
    with subset.load_font(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), options) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(unicodes=_LETTERS)
        subsetter.subset(font)
        font.save(content)
    return content.getvalue()
