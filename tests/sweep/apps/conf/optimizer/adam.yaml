name: adam
beta: 0.99
