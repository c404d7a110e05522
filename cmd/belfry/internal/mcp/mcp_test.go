package mcp_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/cmd/belfry/internal/mcp"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func TestMain(m *testing.M) { harness.Main(m) }

// assistant is the SDK's client, connected to a real `belfry mcp`.
type assistant struct {
	*testing.T
	session *sdk.ClientSession
}

func connect(t *testing.T, site *harness.Site, env ...string) assistant {
	cmd := site.Command(t.Context(), "belfry", "mcp")
	cmd.Env = slices.Concat(cmd.Env, env)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: cmd}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	return assistant{t, session}
}

func (a assistant) call(tool, arguments string, wantError bool) (texts []string) {
	a.Helper()
	result, err := a.session.CallTool(a.Context(), &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		a.Fatal(err)
	}
	for _, content := range result.Content {
		texts = append(texts, content.(*sdk.TextContent).Text)
	}
	if size := len(strings.Join(texts, "")); result.IsError != wantError || size > mcp.MaxAnswerBytes {
		a.Fatalf("%s %.200s: error is %t, with %d bytes: %.500q", tool, arguments, result.IsError, size, texts)
	}
	return texts
}

func (a assistant) expect(tool, arguments string, wantError bool, want string) {
	a.Helper()
	if text := strings.Join(a.call(tool, arguments, wantError), ""); !strings.Contains(text, want) {
		a.Errorf("%s %.200s gave %.1000q, which lacks %q", tool, arguments, text, want)
	}
}

func (a assistant) answers(tool, arguments, want string) {
	a.Helper()
	a.expect(tool, arguments, false, want)
}

func (a assistant) refuses(tool, arguments, want string) {
	a.Helper()
	a.expect(tool, arguments, true, want)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v: %.500s", err, text)
	}
	return value
}

func TestAnAssistantWorksAsFarAsItsTokenAllows(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	server := site.Dev()
	site.Run("belfry", "schedule", "create", "report", "--cron", "0 0 1 1 *", "--", "printenv", "BELFRY_INPUTS")
	admin := connect(t, site)

	admin.answers("logs", `{"name": "report"}`, "has not run yet")
	admin.answers("list_runs", `null`, `{"items":[]}`)
	started := decode[wire.Started](t, admin.call("trigger_schedule", `{"name": "report", "inputs": {"id": 9007199254740993}}`, false)[0])
	if _, err := server.API.AwaitRun(t.Context(), events.DefaultProject, started.Request); err != nil {
		t.Fatal(err)
	}
	admin.answers("add_card", `{"title": "Fix <it> 🔔", "body": "a\nb", "profile": "builder"}`, `"body":"a\nb"`)
	keyed := `{"title": "once", "key": "k", "priority": 5, "profile": "agent", "start": true}`
	first, again := decode[wire.Card](t, admin.call("add_card", keyed, false)[0]), decode[wire.Card](t, admin.call("add_card", keyed, false)[0])
	if first.ID != again.ID || first.Priority != 5 || !first.Start {
		t.Errorf("one key gave the cards %+v and %+v", first, again)
	}
	admin.refuses("add_card", `{"title": "x", "titel": "y"}`, "titel")
	admin.refuses("add_card", `{"title": " "}`, "title")
	admin.refuses("trigger_schedule", `{}`, "name")
	admin.refuses("trigger_schedule", `{"name": "missing"}`, "missing")
	admin.refuses("trigger_schedule", `{"name": "report", "inputs": "text"}`, "inputs")
	admin.refuses("preview_cron", `{"cron": "0 25 * * *"}`, "25")

	token, err := server.API.CreateToken(t.Context(), events.DefaultProject, wire.NewToken{Name: "reader", Role: events.RoleViewer})
	if err != nil {
		t.Fatal(err)
	}
	viewer := connect(t, site, "BELFRY_URL="+server.URL, "BELFRY_TOKEN="+token.Secret)
	viewer.refuses("trigger_schedule", `{"name": "report"}`, "viewer")
	viewer.refuses("add_card", `{"title": "x"}`, "viewer")
	viewer.answers("status", `{}`, `"ready":true`)
	viewer.answers("why", `{"name": "`+string(started.Request)+`"}`, "succeeded")
	viewer.answers("list_schedules", `{"search": "rep"}`, `"name":"report"`)
	viewer.answers("list_runs", `{"status": "succeeded"}`, string(started.Request))
	viewer.answers("get_run", `{"id": "`+string(started.Request)+`"}`, `"exit_code":0`)
	viewer.answers("logs", `{"name": "report"}`, `{"id":9007199254740993}`)
	viewer.answers("list_cards", `{}`, "Fix <it> 🔔")
	viewer.answers("preview_cron", `{"cron": "0 2 * * *", "timezone": "UTC", "after": "2040-01-01T00:00:00Z"}`, "2040-01-01T02:00:00Z")
	for tool, err := range viewer.session.Tools(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		schema, _ := json.Marshal(tool.InputSchema)
		writes := tool.Name == "trigger_schedule" || tool.Name == "add_card"
		if tool.Annotations.ReadOnlyHint == writes || strings.Contains(string(schema), "$ref") {
			t.Errorf("%s has the hints %+v and the schema %s", tool.Name, tool.Annotations, schema)
		}
	}

	server.Stop()
	viewer.refuses("status", `{}`, "Check that the server is running")
	site.Restart(server.Process)
	viewer.answers("status", `{}`, `"ready":true`)
}

func TestAnswersAreBoundedAndPagingLosesNothing(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	site.Dev()
	a := connect(t, site)
	site.Run("belfry", "schedule", "create", "loud", "--cron", "0 0 1 1 *", "--", "sh", "-c",
		`yes €€€€€€ | head -n 5000; printf '{"big":"%060000d"}' 0 >"$BELFRY_OUTPUT"`)
	site.Run("belfry", "schedule", "trigger", "loud", "-f")
	printed := strings.Repeat("€€€€€€\n", 5000)

	type excerpt struct {
		Run    string `json:"run_id"`
		Offset int
		Next   int `json:"next_offset"`
		More   bool
	}
	texts := a.call("logs", `{"name": "loud"}`, false)
	end := decode[excerpt](t, texts[0])
	if texts[1] != printed[end.Offset:] || len(texts[1]) > mcp.MaxLogBytes || end.More {
		t.Errorf("the end of the output is %+v, with %d bytes", end, len(texts[1]))
	}
	var whole strings.Builder
	for at := (excerpt{More: true}); at.More; at = decode[excerpt](t, texts[0]) {
		texts = a.call("logs", fmt.Sprintf(`{"name": "loud", "offset": %d}`, at.Next), false)
		whole.WriteString(texts[1])
	}
	if whole.String() != printed {
		t.Errorf("the parts make %d bytes that differ from the %d printed", whole.Len(), len(printed))
	}
	a.answers("get_run", `{"id": "`+end.Run+`"}`, "cut short")

	const cards = 9
	for i := range cards {
		a.call("add_card", fmt.Sprintf(`{"title": "card %d", "body": "%010000d"}`, i, 0), false)
	}
	type page struct {
		Cursor string `json:"next_cursor"`
		Items  []wire.Card
	}
	listed := decode[page](t, a.call("list_cards", `{}`, false)[0])
	for cursor := listed.Cursor; cursor != ""; {
		next := decode[page](t, a.call("list_cards", fmt.Sprintf(`{"cursor": %q}`, cursor), false)[0])
		listed.Items, cursor = append(listed.Items, next.Items...), next.Cursor
	}
	if len(listed.Items) != cards {
		t.Errorf("%d of %d cards were listed", len(listed.Items), cards)
	}
}
