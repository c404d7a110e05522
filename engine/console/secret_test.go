package console_test

import "testing"

func TestAnAdminSetsAndDeletesASecretInABrowser(t *testing.T) {
	t.Parallel()
	b := openTab(startBrowser(t), newWorld(t))
	b.open("")
	b.press("nav", "Secrets")
	b.see("#list", "No secrets yet")
	b.press(".head", "Set a secret")
	b.fill("name", "PATH")
	b.fill("value", "hunter2\nline two\n")
	b.press("#set-secret", "Save secret")
	b.expectProblem("name", "reserved")
	b.fill("name", "KEY")
	b.press("#set-secret", "Save secret")
	b.see("#list", "KEY")
	b.until("document.querySelector('[name=value]').value === '' && !document.documentElement.outerHTML.includes('hunter2')")
	if got := must(b.Node.Secrets().Get(b.ctx, project, "KEY")); got != "hunter2\nline two\n" {
		t.Errorf("the value is %q", got)
	}
	b.press("#list", "Delete")
	b.press("#confirm", "Delete")
	b.see("#list", "No secrets yet")
}
