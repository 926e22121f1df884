"""A record as people read it: the terminal's tables, figures, exports and the HTML page."""
