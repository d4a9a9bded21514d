# All calls share one diary, so each call has a working day of its own, within the next six months.
vars:
  offset: "{{ unique_number(1, 125) }}"
  day: "{{ today + offset business days }}"
