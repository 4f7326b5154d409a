"""Results as text, HTML, LaTeX and pictures."""
