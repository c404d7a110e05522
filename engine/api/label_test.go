package api_test

import (
	"strings"
	"testing"
)

func TestLabelsFilterSchedules(t *testing.T) {
	c := start(t)
	c.want(201, "POST "+schedules, draft("a", `"enabled":false,"labels":{"team":"data","env":"prod"}`)).has(`{"labels":{"env":"prod","team":"data"}}`)
	c.want(201, "POST "+schedules, draft("b", `"enabled":false,"labels":{"team":"web","env":"prod"}`))
	c.want(201, "POST "+schedules, draft("c", `"enabled":false,"labels":{}`))
	for query, want := range map[string]string{
		"team=data": "a", "env=prod": "a b", "team": "a b", "team=": "", "team=web,env=prod": "b", "env=prod&label=team=web": "b", "team=ops": "", "": "a b c",
	} {
		same(t, query, strings.Join(c.want(200, "GET "+schedules+"?label="+query).column("name"), " "), want)
	}
	c.refused(400, "label", "GET "+schedules+"?label==data")
	c.refused(400, "labels", "POST "+schedules, draft("d", `"labels":{"a b":"c"}`))
	c.refused(400, "labels.team", "POST "+schedules, draft("d", `"labels":{"team":"a,b"}`))
}
