package wire

import "github.com/belfry/belfry/events"

// RunFile is a file or a link that a step left.
type RunFile struct {
	Step  events.StepID `json:"step"`
	Path  string        `json:"path" doc:"Within the step's directory. Empty if gone is set"`
	Bytes int64         `json:"bytes"`
	Link  bool          `json:"link,omitempty" doc:"It is a symbolic link, whose content is its target"`
	Gone  bool          `json:"gone,omitempty" doc:"The step's files are no longer kept, and this item stands for all of them"`
}

// FilesQuery selects a run's files.
type FilesQuery struct {
	Paging
	Step events.StepID `query:"step,omitempty" doc:"Only the files of this step, or of its items or hosts"`
}

// DownloadQuery selects what to download of a step's files.
type DownloadQuery struct {
	Path string `query:"path,omitempty" doc:"Only this file. Without it, the answer is a zip archive of them all"`
}
