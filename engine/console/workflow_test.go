package console_test

func approveCleanUpAndRerun(b *tab) {
	b.join("db1", nil)
	b.open("new/workflow")
	const workflow = `inputs:
  n: {type: number, required: true}
  env: {type: string, enum: [staging, prod], default: prod}
steps:
  - {id: part, for_each: 'lists.range(inputs.n)', run: 'echo "item $BELFRY_ITEM in $BELFRY_INPUT_ENV" | tee "$BELFRY_FILES_OUT/f"'}
  - {id: gate, needs: [part], approval: {message: "<b>Go?</b>"}}
  - {id: load, needs: [gate], run: sleep 600}
  - {id: cleanup, needs: [load], when: always, run: sleep 600`
	b.fill("name", "etl/flow")
	b.fill("source", workflow+", if: inputs.m}")
	b.press("main", "Save draft")
	b.expectProblem("source", "ine 8: steps[3].if")
	b.fill("source", workflow+"}")
	b.press("main", "Save draft")
	b.see("#text", "default: prod")
	b.press(".head", "Run now")
	b.press("#run", "Run")
	b.expectProblem("inputs.n", "is required")
	b.fill("inputs.n", "27")
	b.press("#run", "Run")

	b.see("#approval-gate", "<b>Go?</b>")
	b.see("#steps", "Download 1 file")
	b.until("document.querySelector('#timeline .wait')")
	b.press("#steps", "Show all 31 steps")
	b.press(`[id="step-part.26"]`, "Output")
	b.see("#output", "item 26 in prod")
	b.press("#approval-gate", "Approve")
	b.fill("comment", "counted")
	b.press("#approve-gate", "Approve")
	b.see("#step-gate", "approved by admin: counted")

	b.press(".head", "Cancel run")
	b.press("#confirm", "Cancel run")
	b.see("#standing", "Cleaning up")
	b.press(".head", "Stop cleanup")
	b.press("#confirm", "Stop cleanup")
	b.see("#standing", "Cancelled")
	b.press(".head", "Rerun what failed")
	b.see("#step-gate", "where admin approved it: counted")
	b.see("#step-load", "Running")
}
