package api_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

const flow = "/projects/default/workflows/a/flow"

// runFlow saves a workflow, starts it, and returns the path of the run.
func (c caller) runFlow(spec string) string {
	c.t.Helper()
	c.want(200, "PUT "+flow, spec)
	return runs + "/" + c.want(200, "POST "+flow+"/run").text("request_id")
}

func (c caller) stepOf(run, id string) wire.Step {
	c.t.Helper()
	return decode[[]wire.Step](c.want(200, "GET "+run+"/steps?limit=1&step="+id))[0]
}

func TestTypedInputsSurviveEveryCopyAndTypeAQuery(t *testing.T) {
	c := start(t)
	const settings = `"inputs":{"dry":{"type":"boolean","default":false},"n":{"type":"number","required":true,"enum":[1,2]},"tag":{"type":"string"}},"fail_fast":false`
	saved := c.want(200, "PUT "+flow, `{`+settings+`,"steps":[{"id":"a","profile":"idle","for_each":[1,"b"]},{"id":"b","run":"date","for_each":"[inputs.n]"}]}`)
	read := c.want(200, "GET "+flow).has(`{` + settings + `}`)
	same(t, "version after a PUT of what was read", c.want(200, "PUT "+flow, read.body).text("version"), saved.text("version"))
	c.refused(400, "steps[0].if", "PUT "+flow, `{"steps":[{"id":"a","profile":"idle","if":"inputs.n =="}]}`)

	c.want(200, "PUT /projects/default/endpoints", `{"method":"GET","path":"/flow","target":{"kind":"workflow","name":"a/flow"}}`)
	c.want(200, "POST /projects/default/endpoints/publish", `{"method":"GET","path":"/flow"}`)
	plan := decode[wire.Endpoint](c.want(200, "GET /projects/default/endpoints/show?method=GET&path=/flow")).Published.Plan
	same(t, "the published workflow", plan.WorkflowSpec, decode[wire.Workflow](read).Spec())
	run := c.want(202, "GET /projects/default/call/flow?n=2&dry=true&tag=1").text("request_id")
	c.want(200, "GET "+runs+"/"+run).has(`{"inputs":{"dry":true,"n":2,"tag":"1"}}`)
	c.refused(400, "inputs.n", "GET /projects/default/call/flow?n=two")
	c.refused(400, "inputs.n", "POST "+flow+"/run", `{"inputs":{"n":"2"}}`)
}

func TestApprovalTakesItsRoleAndOneAnswer(t *testing.T) {
	c := start(t)
	run := c.runFlow(`{"steps":[{"id":"first","approval":{"role":"editor"}},{"id":"second","needs":["first"],"approval":{}}]}`)
	member := c.as("default", events.RoleMember)
	member.refused(403, "", "POST "+run+"/steps/first/approve")
	c.refused(409, "", "POST "+run+"/steps/second/approve")
	c.refused(404, "", "POST "+run+"/steps/third/approve")
	c.refused(400, "comment", "POST "+run+"/steps/first/approve", `{"comment":"`+strings.Repeat("x", events.MaxTextBytes+1)+`"}`)
	c.want(200, "POST "+run+"/steps/first/approve", `{"comment":"counted"}`).has(`{"status":"running","reason":"approval"}`)
	member.want(200, "POST "+run+"/steps/second/reject").has(`{"status":"failed","reason":"rejected"}`)
	if again := c.refused(409, "", "POST "+run+"/steps/second/approve"); !strings.Contains(again.Detail, "rejected by") {
		t.Errorf("a second answer got %s", again.Detail)
	}

	rerun := runs + "/" + c.want(200, "POST "+run+"/rerun", `{"failed_only":true}`).text("request_id")
	c.until(rerun, `"reason":"approval"`).has(`{"failed_only":true}`)
	first := c.stepOf(rerun, "first")
	same(t, "the carried approval", []string{runs + "/" + string(first.CarriedFrom), first.Review.Comment}, []string{run, "counted"})
	c.refused(409, "", "POST "+rerun+"/rerun", `{"failed_only":true}`)
}

func TestOnlyADeliberateSecondCancelStopsTheCleanup(t *testing.T) {
	c := start(t)
	run := c.runFlow(`{"steps":[{"id":"work","approval":{}},{"id":"cleanup","needs":["work"],"when":"always","approval":{}}]}`)
	for range 2 {
		c.want(200, "POST "+run+"/cancel", `{"keep_cleanup":true}`).has(`{"status":"running","cleaning_up":true}`)
	}
	c.want(200, "POST "+run+"/cancel").has(`{"status":"failed","reason":"cancelled"}`)
}

func TestEachAttemptOfAnItemHasItsOwnOutput(t *testing.T) {
	c := start(t)
	c.startHost()
	run := c.runFlow(`{"steps":[{"id":"part","for_each":["a","b"],"max_attempts":2,"retry_backoff_secs":1,
		"run":"echo $BELFRY_ITEM$BELFRY_ATTEMPT; [ $BELFRY_ITEM$BELFRY_ATTEMPT != b1 ]"}]}`)
	c.want(200, "GET "+run+"?wait_secs=60").has(`{"status":"succeeded"}`)
	for query, want := range map[string]string{
		"step=part.0": "a1\n", "step=part.1&attempt=1": "b1\n", "step=part.1&attempt=2": "b2\n", "step=part&attempt=2": "==> part.1 on h, attempt 2 <==\nb2\n",
	} {
		same(t, query, c.want(200, "GET "+run+"/logs?"+query).body, want)
	}
	c.refused(404, "attempt", "GET "+run+"/logs?step=part.0&attempt=2")
	item := c.stepOf(run, "part.1")
	same(t, "the item", fmt.Sprint(item.Item, " ", item.Attempt, len(item.Earlier), item.Inline), `"b" 2 1`)
}

func TestARunOfManyItemsIsBoundedAndItsStepsArePaged(t *testing.T) {
	c := start(t)
	const items = wire.MaxItemsShown + 50
	run := c.runFlow(fmt.Sprintf(`{"steps":[{"id":"part","profile":"idle","for_each":"lists.range(%d)"}]}`, items))
	// The check of each answer against the OpenAPI document would be slow at this size.
	shown := must(c.client().AwaitRun(t.Context(), "default", events.RunID(strings.TrimPrefix(run, runs+"/"))))
	same(t, "steps shown, and in all", []int{len(shown.Steps), shown.StepCount}, []int{1 + wire.MaxItemsShown, 1 + items})
	same(t, "tally", *shown.Steps[0].Children, wire.Tally{Total: items, Skipped: items})
	same(t, "the last pages", c.walk(run+"/steps?status=skipped&limit=2&cursor=1048", "id"), []string{"part.1047", "part.1048", "part.1049"})
	same(t, "failures", c.walk(run+"/steps?status=failed", "id"), nil)
	c.refused(404, "step", "GET "+run+"/steps?step=other")
}
