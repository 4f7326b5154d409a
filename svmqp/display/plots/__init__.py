"""Pictures and tables of answers. Only this folder imports matplotlib, and nothing here solves."""
