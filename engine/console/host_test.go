package console_test

import (
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/config"
)

func drainRejoinAndRemoveAHost(b *tab) {
	host := b.join("tired", map[events.ProfileName]config.Profile{"nap": {Command: []string{"true"}}})
	b.open("hosts/tired")
	b.press(".head", "Drain")
	b.see(".head .badge", "Drained")
	b.open("eligibility?profile=nap")
	b.see("#list tr:has([href='hosts/tired']) .badge", "Drained")
	b.fill("runOn", "sandbox")
	b.see("#list tr:has([href='hosts/tired']) .badge", "Ruled out")

	must(b.api.StartRun(b.ctx, project, wire.NewRun{Target: profile("nap")}))
	b.open("?needs=all")
	b.see("#needs .need", "Undrain tired, since a drain does not end by itself")
	host.switchOff()
	b.open("hosts/tired")
	b.until("find('.head .badge', 'Offline') && find('.head .badge', 'Drained')")
	b.see("#absence", "drained by admin, and has been offline")

	b.open("hosts")
	b.press(".head", "Join a host")
	b.fill("id", "tired")
	b.press("#join", "Issue its token")
	b.expectProblem("id", "replace its token")
	b.press("#join", "replace its token")
	b.press("#join", "Issue its token")
	b.see("#result", "Run this on tired")

	b.open("hosts/tired")
	b.press(".head", "Remove")
	b.press("#remove", "Force the removal")
	b.press("#remove .row", "Remove")
	b.told("Removed tired")
	b.press(".head", "New sandbox")
	b.fill("id", "spare")
	b.fill("launcher", "backup")
	b.press("#new-sandbox", "Create and launch")
	b.press(".head", "Stop")
	b.see("#confirm", "ends the work that is running on it")
	b.press("#confirm", "Stop")
	b.see("#absence", "stopped by admin")
}

func keepUpWithAHostsOwnSchedules(b *tab) {
	host := b.join("laptop", map[events.ProfileName]config.Profile{"tidy": {Command: []string{"false"}}})
	own := must(b.api.CreateHostSchedule(b.ctx, "laptop", wire.NewHostSchedule{Profile: "tidy", Cron: "0 3 29 2 *", Dir: host.dir}))
	page := "hosts/laptop/schedules/" + string(own.ID)
	b.open(page)
	b.press(".head", "Run now")
	b.see(".facts .badge", "Failed")
	b.until("find('#why', 'failed') && !document.body.innerText.includes('worker_failed')")

	b.open(page + "/edit")
	b.fill("cron", "0 4 29 2 *")
	must(b.api.PatchHostSchedule(b.ctx, "laptop", own.ID, wire.HostSchedulePatch{Cron: new("0 5 29 2 *")}))
	b.press("main", "Save changes")
	b.see("#problem", "reload the page")
	if cron := must(b.api.HostSchedule(b.ctx, "laptop", own.ID)).Cron; cron != "0 5 29 2 *" {
		b.t.Errorf("the other edit became %s", cron)
	}

	// A page with unsaved text asks before it is left.
	b = openTab(startBrowser(b.t), b.world)
	b.open(page)
	b.see(".facts", "Host has heard")
	host.switchOff()
	b.until("find('.preview', 'was stopped') && !find('.preview table') && find('.facts', 'Host is not running')")
	b.press(".head", "Delete")
	b.press("#confirm", "Delete")
	b.until("find('#own .badge', 'Deleted') && find('#own', 'Host has not heard')")
	host.start()
	b.see("#own", "None yet")
}
