# A station's first settings. docs/line.md has every key, such as recipes and triggers.
cameras:
  - name: top
    source: 0

outputs:
  jsonl:
    path: results.jsonl
    # keep: 20    # Deletes all but the newest 20 files of 100 MB. Without it, archive them before the disk fills.
  rejects:
    folder: rejects
    quota_mb: 1000

# The live view, for this computer alone. docs/http.md says how to open it to others.
serve:
  port: 8080
