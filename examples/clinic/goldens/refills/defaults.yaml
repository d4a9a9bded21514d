setup:
  url: "${CLINIC_URL:-http://127.0.0.1:7861}/patients"
  body: {name: Maria Lopez, date_of_birth: 1964-10-09, medicines: [insulin]}
  returns: [patient_id]
teardown: "DELETE ${CLINIC_URL:-http://127.0.0.1:7861}/patients/{{ patient_id }}"
