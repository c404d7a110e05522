package explain

import "github.com/belfry/belfry/events"

// commonSentence tells the events that every run has, and no other. They are most of a journal, and templates would double the time of its export.
func commonSentence(event events.Event) string {
	switch e := event.(type) {
	case *events.RunCreated:
		return creation(e)
	case *events.StepDispatched:
		return theStep(e.Step) + " was given to " + string(e.Host) + at(", whose workers must claim its card by ", e.ClaimBy)
	case *events.StepStarted:
		return theStep(e.Step) + " started on " + string(e.Host)
	case *events.StepFinished:
		switch {
		case e.Carried:
			return theStep(e.Step) + " was not run again: its result is " + e.Message
		case e.Dispatch == "":
			return theStep(e.Step) + " " + ended(e.Ending)
		}
		return theStep(e.Step) + " " + verb(e.Ending) + " on " + string(e.Host) + resultOf(e.Result) + because(string(e.Reason), e.Message)
	case *events.RunFinished:
		return "The run " + ended(e.Ending)
	}
	return ""
}
