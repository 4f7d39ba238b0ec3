"""What several sources share: base readers, class lists and packed strings."""
