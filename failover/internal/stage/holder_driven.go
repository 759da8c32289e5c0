package stage

import (
	"github.com/quorumlock/quorumlock/failover/history"
	"github.com/quorumlock/quorumlock/failover/servers/proc"
)

// driven is a client whose lock runs in a process of its own. That process is the one
// to signal: in a copy of this program it would go on renewing for a frozen holder.
type driven interface {
	Process() *proc.Process
	// Dismiss announces the kill, so that the client does not take it for a failure.
	Dismiss()
}

// drivenHolder plays the holder's steps here, with only the lock in another process.
func (s *Stage) drivenHolder(name string) *Holder {
	cfg := s.config(name)
	links := s.interpose(&cfg)
	w := s.newWorker(cfg, s.nodeNames())
	s.exercise(w.client, nil)
	return &Holder{Name: name, s: s, links: links, worker: w, process: w.client.(driven).Process()}
}

// startTaking returns while the attempt that the holder will die in is under way.
func (h *Holder) startTaking() {
	if h.worker == nil {
		h.order()
		return
	}
	h.s.log.start()
	go func() { _, _ = h.worker.client.TryAcquire(h.s.ctx, lockName) }() // it ends with the process
}

// takeAndRead is all that a holder does before the fault.
func (w *Worker) takeAndRead() {
	w.Take()
	w.Read()
	w.s.Require(w.lastLook(), "%s lost its lease before the fault", w.Name)
	w.record(history.Event{Kind: history.Note, Text: "checks its lock, and sees no reason to stop"})
}
