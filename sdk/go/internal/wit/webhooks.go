package wit

import "unsafe"

// Webhook declares an admission webhook.
type Webhook struct {
	Name                          string
	Rules                         []WebhookRule
	NamespaceLabels, ObjectLabels []Label
	MatchConditions               []MatchCondition
	Watches                       []Watch
	TimeoutSeconds                uint32

	Mutates, ExactMatch, FailOpen, Reinvoke bool
}

// WebhookRule has its operations and its scope as cases of the contract's enums.
type WebhookRule struct {
	APIGroups, APIVersions, Resources []string
	Operations                        []uint8
	Scope                             uint32
}

// MatchCondition is a named CEL expression.
type MatchCondition struct{ Name, Expression string }

// Converter declares the conversion among the versions of a CRD.
type Converter struct {
	CRD      string
	Versions []string
}

func (w Webhook) lower() uint32 {
	self := webhookNew(w.Name, bit(w.Mutates))
	for _, rule := range w.Rules {
		r := record{}.texts(rule.APIGroups).texts(rule.APIVersions).texts(rule.Resources)
		operations := unsafe.SliceData(rule.Operations)
		webhookAddRule(self, r[0], r[1], r[2], r[3], r[4], r[5], operations, uint32(len(rule.Operations)), rule.Scope)
	}
	r := record{}.word(lowerList(w.NamespaceLabels, record.label)).word(lowerList(w.ObjectLabels, record.label))
	webhookSetNamespaceLabels(self, r[0], r[1])
	webhookSetObjectLabels(self, r[2], r[3])
	for _, condition := range w.MatchConditions {
		webhookAddMatchCondition(self, condition.Name, condition.Expression)
	}
	for _, watch := range w.Watches {
		webhookAddWatch(self, watch.lower())
	}
	webhookSetTimeout(self, w.TimeoutSeconds)
	webhookReviewFinalizers(self)
	if w.ExactMatch {
		webhookSetExactMatch(self)
	}
	if w.FailOpen {
		webhookSetFailOpen(self)
	}
	if w.Reinvoke {
		webhookSetReinvoke(self)
	}
	return self
}

func (c Converter) lower() uint32 {
	self := converterNew(c.CRD)
	for _, version := range c.Versions {
		converterAddVersion(self, version, false, "")
	}
	return self
}

// Verdict is how an admission review ends. It allows the request unless it has an error or a denial.
type Verdict struct {
	Err              error
	Denial           *Denial
	Patch            []byte
	Warnings         []string
	AuditAnnotations map[string]string
}

// Denial is what the client of a refused request is told.
type Denial struct {
	Message, Reason string
	Code            uint16
	Causes          []Cause
}

// Cause is what is wrong with one field.
type Cause struct{ Field, Message, Reason string }

//go:wasmexport bulkhead:controller/reviewer@0.1.1#admit
func admit(self uint32) uint32 {
	verdict := Plugin.Admit(openAdmission(self))
	defer begin().Unlock()
	defer admissionDrop(self)
	dropCluster()
	for _, warning := range verdict.Warnings {
		admissionWarn(self, valid(warning))
	}
	for name, value := range verdict.AuditAnnotations {
		admissionAddAuditAnnotation(self, valid(name), valid(value))
	}
	if len(verdict.Patch) > 0 {
		admissionSetPatch(self, view(verdict.Patch), &out)
		verdict.Err = failure()
	}
	const allow, deny, fail = 0, 1, 2
	// The largest payload has eight words.
	switch denial := verdict.Denial; {
	case verdict.Err != nil:
		return record{fail}.text(verdict.Err.Error()).word(0, 0, 0, 0, 0, 0).store()
	case denial != nil:
		r := record{deny}.text(denial.Message).word(lowerList(denial.Causes, func(r record, it Cause) record {
			return r.text(it.Field).text(it.Message).optionalText(it.Reason)
		}))
		return r.word(1 | uint32(denial.Code)<<16).optionalText(denial.Reason).store()
	}
	return record{allow, 0, 0, 0, 0, 0, 0, 0, 0}.store()
}

func openAdmission(self uint32) (webhook string, request []byte) {
	defer begin().Unlock()
	cluster = admissionCluster(self)
	admissionWebhook(self, &out)
	webhook = liftString(out[:])
	admissionRequest(self, &out)
	return webhook, liftBytes(out[:])
}

//go:wasmexport bulkhead:controller/reviewer@0.1.1#convert
func convert(self uint32) uint32 {
	converted, err := Plugin.Convert(openConversion(self))
	defer begin().Unlock()
	if err != nil {
		return record{1}.text(err.Error()).store()
	}
	return record{0}.text(view(converted)).store()
}

func openConversion(self uint32) (object []byte, desiredAPIVersion string) {
	defer begin().Unlock()
	defer conversionDrop(self)
	conversionObject(self, &out)
	object = liftBytes(out[:])
	conversionDesiredAPIVersion(self, &out)
	return object, liftString(out[:])
}

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [constructor]webhook
func webhookNew(name string, webhookType uint32) uint32

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [method]webhook.add-rule
func webhookAddRule(self, groups, g, versions, v, resources, r uint32, operations *uint8, o, scope uint32)

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [method]webhook.set-namespace-labels
func webhookSetNamespaceLabels(self, requirements, count uint32)

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [method]webhook.set-object-labels
func webhookSetObjectLabels(self, requirements, count uint32)

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [method]webhook.add-match-condition
func webhookAddMatchCondition(self uint32, name, expression string)

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [method]webhook.add-watch
func webhookAddWatch(self, watch uint32)

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [method]webhook.set-timeout
func webhookSetTimeout(self, seconds uint32)

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [method]webhook.set-exact-match
func webhookSetExactMatch(self uint32)

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [method]webhook.set-fail-open
func webhookSetFailOpen(self uint32)

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [method]webhook.set-reinvoke
func webhookSetReinvoke(self uint32)

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [method]webhook.review-finalizers
func webhookReviewFinalizers(self uint32)

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [constructor]converter
func converterNew(crd string) uint32

//go:wasmimport bulkhead:controller/webhooks@0.1.1 [method]converter.add-version
func converterAddVersion(self uint32, version string, hasSchema bool, schema string)

//go:wasmimport bulkhead:controller/reviews@0.1.1 [method]admission.webhook
func admissionWebhook(self uint32, out *reply)

//go:wasmimport bulkhead:controller/reviews@0.1.1 [method]admission.request
func admissionRequest(self uint32, out *reply)

//go:wasmimport bulkhead:controller/reviews@0.1.1 [method]admission.cluster
func admissionCluster(self uint32) uint32

//go:wasmimport bulkhead:controller/reviews@0.1.1 [method]admission.warn
func admissionWarn(self uint32, message string)

//go:wasmimport bulkhead:controller/reviews@0.1.1 [method]admission.add-audit-annotation
func admissionAddAuditAnnotation(self uint32, name, value string)

//go:wasmimport bulkhead:controller/reviews@0.1.1 [method]admission.set-patch
func admissionSetPatch(self uint32, patch string, out *reply)

//go:wasmimport bulkhead:controller/reviews@0.1.1 [resource-drop]admission
func admissionDrop(self uint32)

//go:wasmimport bulkhead:controller/reviews@0.1.1 [method]conversion.object
func conversionObject(self uint32, out *reply)

//go:wasmimport bulkhead:controller/reviews@0.1.1 [method]conversion.desired-api-version
func conversionDesiredAPIVersion(self uint32, out *reply)

//go:wasmimport bulkhead:controller/reviews@0.1.1 [resource-drop]conversion
func conversionDrop(self uint32)
