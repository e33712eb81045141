"""Names each page as its turn comes: a quiet build would be silent for minutes."""

from time import monotonic


def list_pages(app, env, pages):
    app.progress_pages, app.progress_start = pages, monotonic()


def announce(app, page, source):
    pages = app.progress_pages
    if app.quiet and page in pages:
        minutes, seconds = divmod(int(monotonic() - app.progress_start), 60)
        count = f"{pages.index(page) + 1:2} of {len(pages)}"
        print(f"{minutes:2}:{seconds:02}  page {count}: {page}", flush=True)


def announce_writing(app, env):
    if app.quiet:
        print("All the code has run. Writing the HTML.", flush=True)


def setup(app):
    app.connect("env-before-read-docs", list_pages)
    app.connect("source-read", announce)
    app.connect("env-updated", announce_writing)
    return {"parallel_read_safe": True}
