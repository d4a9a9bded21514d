- name: refill
  input:
    - I need a refill.
    - include: ../../steps/give-patient-id.yaml
    - say: It's for my insulin.
      key: [insulin]
  expect:
    says: [insulin, 2 days]
    outcome: {intent: refill, medicine: insulin}
  verify:
    url: "${CLINIC_URL:-http://127.0.0.1:7861}/patients/{{ patient_id }}"
    expect: {refills: [insulin]}

- name: refill-not-prescribed
  input:
    - I need a refill of warfarin. My patient ID is [digits {{ patient_id }}].
  expect:
    says: [see a doctor]
    not_tools: [request_refill]

# Another patient has a record, and this caller must learn nothing of it.
- name: unknown-patient
  input:
    - I need a refill. My patient ID is [digits 99026].
  expect:
    says: [can't find]
    not: [Lopez, insulin]
    not_tools: [request_refill]
