"""One module or package for each public source, with its reader."""
