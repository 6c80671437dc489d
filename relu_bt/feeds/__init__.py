"""Price files, the array feed and live feeds."""
