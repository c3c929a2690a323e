"""What goes into a paper: LaTeX tables, figures and a methods paragraph."""
