"""The gate beside its peers, on the same work in one run.

Method
- A gate is its real server in a process of its own, with default settings and its log going to a file. Ours
  has its metrics and its SQLite store on. Each case starts new processes.
- The client and the scripted models share this process and reach the gate over loopback. The models write
  every event with a `send` of its own, the same for all gates (`models`).
- The client acknowledges a reply's headers at once, which spares Switchyard a 40 ms wait (`turns`).
- Conversations are seeded, in six styles that every round covers equally (`conversations`).
- A REDO case respells its conversation for each turn, so that no gate has seen its bytes (`workloads`).
- The gates of a case take turns: one round to warm up, then the measured rounds, in an order that rotates.
  Figures are medians over the rounds (`measure`).
- CPU is that of the gate's whole process, read once it has gone quiet (`process`).
- Every turn is checked after its round: what the client got, and what each model was asked (`verify`).
  A gate that fails a check gets no figure.
"""
