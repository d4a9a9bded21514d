tags: [outbound]
