ignored:
  - DL3008 # Debian drops a package's old version with each security update, so a pinned build would stop working.
