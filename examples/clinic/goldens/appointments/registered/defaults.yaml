# Each call has a patient of its own, with an appointment on its day. The clinic gives the patient an ID.
vars:
  phone: "{{ unique_phone() }}"
  born: "{{ today - 54 years - offset days }}"
setup:
  url: "${CLINIC_URL:-http://127.0.0.1:7861}/patients"
  body:
    name: David Miller
    date_of_birth: "{{ born }}"
    phone: "{{ phone }}"
    appointment: {day: "{{ day }}", time: "14:00"}
  returns: [patient_id]
teardown: "DELETE ${CLINIC_URL:-http://127.0.0.1:7861}/patients/{{ patient_id }}"
