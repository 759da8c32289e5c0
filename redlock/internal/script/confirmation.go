package script

// Confirmation names the server that is a node's master, in the eyes of whoever chooses that:
// the address, the Sentinels or the Cluster.
type Confirmation struct {
	// Run and ReplID are the server's run_id and master_replid.
	Run, ReplID string
	// Failure is set instead if no server could be confirmed.
	Failure *Failure
}
