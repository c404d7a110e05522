package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestAForcedDeleteEmptiesALargeProjectAndWithdrawsItFromTheFleet(t *testing.T) {
	c := start(t)
	c.want(http.StatusCreated, "POST /projects", `{"name":"trial"}`)
	var changes []string
	for i := range 1100 {
		name := fmt.Sprint("s", i)
		changes = append(changes, `{"kind":"schedule","name":"`+name+`","save":{"schedule":`+draft(name)+`}}`)
	}
	c.want(http.StatusNoContent, "POST /projects/trial/push", `{"changes":[`+strings.Join(changes, ",")+`]}`)
	c.want(http.StatusCreated, "POST /v1/hosts", `{"id":"own","projects":["trial"]}`)
	c.want(http.StatusCreated, "POST /v1/hosts", `{"id":"shared","projects":["trial","default"]}`)
	c.want(http.StatusCreated, "POST /v1/sandboxes", `{"id":"box","launcher":"launch","projects":["trial","default"]}`)
	admin := c.as("trial", "admin")

	admin.want(http.StatusForbidden, "DELETE /projects/trial")
	if refusal := c.refused(http.StatusConflict, "", "DELETE /projects/trial").Detail; !strings.Contains(refusal, "1100 schedules") || !strings.Contains(refusal, "1 host that serves no other") {
		t.Errorf("the refusal is %q", refusal)
	}
	c.want(http.StatusNoContent, "DELETE /projects/trial?force")
	c.want(http.StatusNotFound, "GET /projects/trial")
	c.want(http.StatusNotFound, "GET /v1/hosts/own")
	c.want(http.StatusOK, "GET /v1/hosts/shared").has(`{"projects":["default"]}`)
	c.want(http.StatusOK, "GET /v1/sandboxes/box").has(`{"projects":["default"]}`)
	c.refused(http.StatusBadRequest, "projects[0]", "POST /v1/hosts", `{"id":"late","projects":["trial"]}`)
	c.want(http.StatusNotFound, "POST /projects/trial/tokens", `{"name":"late","role":"viewer"}`)
	admin.want(http.StatusUnauthorized, "GET /projects/trial/runs")
	c.want(http.StatusOK, "GET /projects/trial/schedules/s7/history")
	c.want(http.StatusOK, "GET /v1/audit/verify").has(`{"violations":[]}`)
}

func TestATokenForOneScheduleFollowsItsRename(t *testing.T) {
	c := start(t)
	c.want(http.StatusCreated, "POST "+schedules, draft("old"))
	narrow := c.with(c.want(http.StatusCreated, "POST /projects/default/tokens", `{"name":"ci","role":"member","only":["schedule:old"]}`).text("token"))
	narrow.want(http.StatusForbidden, "POST "+schedules+"/old/rename", `{"name":"new"}`)
	c.refused(http.StatusBadRequest, "name", "POST "+schedules+"/old/rename", `{"name":"Not valid"}`)
	c.want(http.StatusOK, "POST "+schedules+"/old/rename", `{"name":"new"}`).has(`{"name":"new"}`)
	c.want(http.StatusCreated, "POST "+schedules, draft("old"))
	narrow.want(http.StatusOK, "POST "+schedules+"/new/trigger")
	narrow.want(http.StatusForbidden, "POST "+schedules+"/old/trigger")
}
