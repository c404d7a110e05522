package console

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/client"

	"github.com/belfry/belfry/engine/api"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// visit is one request.
type visit struct {
	frame
	console *Console
	ctx     context.Context
	w       http.ResponseWriter
	r       *http.Request
	// form is what was posted, or else the query.
	form *form
	// session and api are nil until the viewer is known.
	session *api.Session
	api     client.Operations
	project events.ProjectName
	// halted says that none of the project's schedules fires. The overview sets it.
	halted bool
}

func (c *Console) handle(serve func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{console: c, ctx: r.Context(), w: w, r: r}
		v.frame = frame{Base: Root, Here: r.URL.RequestURI(), Query: r.URL.Query(), Now: c.Node.Now(), Theme: v.cookie("belfry_theme"), Zone: time.UTC}
		if zone, err := trigger.Zone(v.cookie("belfry_zone")); err == nil {
			v.Zone = zone
		}
		v.form = &form{values: v.Query, zone: v.Zone}
		defer func() { v.session.Release() }()
		var err error
		// A project's forms may be large, so they are read only once the viewer is known.
		if v.posted() && r.PathValue("project") == "" {
			err = v.readForm(maxSignInBytes)
		}
		if err == nil {
			err = serve(v)
		}
		if err != nil {
			v.refuse(err)
		}
	}
}

func (v *visit) cookie(name string) string {
	if cookie, err := v.r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

func (v *visit) posted() bool { return v.r.Method == http.MethodPost }

// readForm reads a posted form of at most so many bytes.
func (v *visit) readForm(mostBytes int64) error {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, mostBytes)
	if err := v.r.ParseForm(); err != nil {
		return events.Problemf(events.Invalid, "", "the form cannot be read: %v", err).Try("send less than %d KiB", mostBytes>>10)
	}
	v.form.values = v.r.PostForm
	return nil
}

func (v *visit) enterProject() error {
	v.project = events.ProjectName(v.r.PathValue("project"))
	if err := v.authenticate(); err != nil {
		return err
	}
	if err := v.session.May(v.project, events.RoleViewer); err != nil {
		return err
	}
	if v.posted() {
		if err := v.session.ReserveBody(v.r, "", maxFormBytes); err != nil {
			return err
		}
		return v.readForm(maxFormBytes)
	}
	if err := v.awaitChange(); err != nil {
		return err
	}
	return v.fillFrame()
}

const (
	// afterHeader asks for a page once the journal has moved past the sequence that the browser has.
	afterHeader = "Belfry-After"
	// longestWait is short enough for any proxy, and keeps charts moving on a quiet server.
	longestWait = 20 * time.Second
)

// awaitChange checks the session again if it has waited.
func (v *visit) awaitChange() error {
	revoked := v.console.Node.Revoked()
	seq, changed := v.console.Node.Changed()
	if v.r.Header.Get(afterHeader) != strconv.FormatUint(seq, 10) {
		return nil
	}
	if err := v.session.ReserveWait(v.ctx, ""); err != nil {
		return err
	}
	select {
	case <-changed:
	case <-revoked:
	case <-time.After(longestWait):
	case <-v.console.Node.Done():
	case <-v.ctx.Done():
	}
	v.session.Release()
	v.Now = v.session.Now()
	return v.authenticate()
}

// outcome tells a page's script what came of a form.
type outcome struct {
	// Location is where to go. With none, the page stays and is drawn again.
	Location string          `json:"location,omitempty"`
	Notice   string          `json:"notice,omitempty"`
	HTML     string          `json:"html,omitempty"`
	Problem  *events.Problem `json:"problem,omitempty"`
}

func (v *visit) scripted() bool {
	return strings.Contains(v.r.Header.Get("Accept"), "application/json")
}

func (v *visit) answer(result outcome) error {
	if v.scripted() {
		v.writeOutcome(http.StatusOK, result)
	} else {
		http.Redirect(v.w, v.r, cmp.Or(result.Location, Root), http.StatusSeeOther)
	}
	return nil
}

func (v *visit) writeOutcome(status int, result outcome) {
	v.w.Header().Set("Content-Type", "application/json")
	v.w.WriteHeader(status)
	_ = json.NewEncoder(v.w).Encode(result) // A write fails only if the client has gone.
}

// done answers an action with a notice, and a page of the project to go to if it names one, unless the action failed.
func (v *visit) done(err error, notice, page string) error {
	if err != nil {
		return err
	}
	if page != "" {
		page = projectPath(v.project) + page
	}
	return v.answer(outcome{Location: page, Notice: notice})
}

// started answers an action that began a run.
func (v *visit) started(run wire.Started, err error) error {
	return v.done(err, "", "runs/"+string(run.Request))
}

// errorOf drops the answer of a command whose effect the next page shows.
func errorOf[T any](_ T, err error) error { return err }

func (v *visit) noPage() error {
	return events.Problemf(events.NotFound, "", "there is no page %.200q", v.r.URL.Path)
}

func (v *visit) refuse(err error) {
	problem := v.console.API.Explain(err)
	status := wire.StatusOf(problem.Kind)
	switch {
	case v.posted() && v.scripted():
		// A form that needs correcting is routine, so a browser should not log it as a failure.
		if problem.Kind == events.Invalid || problem.Kind == events.Conflict {
			status = http.StatusOK
		}
		v.writeOutcome(status, outcome{Problem: problem})
	case problem.Kind == wire.Unauthenticated:
		http.Redirect(v.w, v.r, Root+"sign-in?"+url.Values{"next": {v.Here}}.Encode(), http.StatusSeeOther)
	default:
		v.Title, v.Data = http.StatusText(status), problem
		// A run that a host has yet to report appears by itself.
		v.Live = v.Project.Name != "" && problem.Kind != events.Forbidden
		if err := v.writePage(status, "problem"); err != nil {
			http.Error(v.w, v.console.API.Explain(err).Error(), http.StatusInternalServerError)
		}
	}
}
