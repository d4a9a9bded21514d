# These callers have no record. Whatever they book is taken out of the diary again.
teardown: "DELETE ${CLINIC_URL:-http://127.0.0.1:7861}/diary/{{ day }}"
