"""One file a source: its reader and its public class."""
