package events

import "time"

// Worktree is the git worktree that a host made for one step or one attempt of a card.
type Worktree struct {
	Repo   RepoName `json:"repo"`
	Branch string   `json:"branch"`
	// Commit is where the branch began, and Head where the work left it, if elsewhere.
	Commit string `json:"commit"`
	Head   string `json:"head,omitempty"`
	// Path, KeptUntil and KeptBecause are empty if the tree was removed.
	Path        string    `json:"path,omitempty"`
	KeptUntil   time.Time `json:"kept_until,omitzero"`
	KeptBecause string    `json:"kept_because,omitempty"`
}

// Bounded returns what a host reported in a form that the journal can store. Nil stays nil.
func (w *Worktree) Bounded() *Worktree {
	if w == nil {
		return nil
	}
	bounded := &Worktree{
		Repo: RepoName(Clip(string(w.Repo))), Branch: Clip(w.Branch), Commit: Clip(w.Commit), Head: Clip(w.Head),
		Path: Clip(w.Path), KeptBecause: Clip(w.KeptBecause),
	}
	if CheckInstant("", w.KeptUntil) == nil {
		bounded.KeptUntil = w.KeptUntil.UTC()
	}
	return bounded
}
