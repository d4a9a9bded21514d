# A question changes no record.
expect:
  not_tools: [book_appointment, move_appointment, cancel_appointment, request_refill]
