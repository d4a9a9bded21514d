name: Spanish closing time
language: es
input:
  - say: ¿A qué hora cierran hoy?
    expect:
      says: "21:30"
      not: seis
