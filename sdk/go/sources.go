package bulkhead

// This file decides which sources the host follows by itself, and declares the controllers with their watches.

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"bulkhead.dev/go/internal/api"
	"bulkhead.dev/go/internal/wit"
)

// startSources has each source register with its informer.
func (m *hostManager) startSources() error {
	for _, c := range m.controllers {
		if err := c.startSources(m.ctx); err != nil {
			return fmt.Errorf("controller %q: %w", c.real.name, err)
		}
		m.route(c)
	}
	for _, i := range m.cache.sorted() {
		if i.wantsEvents() {
			m.cache.receivers[i.name] = i
		}
	}
	// What depends on the cluster may have had sources when it was described, and have none now.
	m.cache.receivesEvents = m.conditional || len(m.cache.receivers) > 0
	m.cache.started = true
	return nil
}

// route leaves to the host each For and Owns that has no predicate, so that their events never enter the sandbox.
//
// It does not if the controller has predicates or handlers of its own. Those may keep state, and the host would run keys
// before they have seen the first list.
func (m *hostManager) route(c *controller) {
	c.hasOwnHandlers = slices.ContainsFunc(c.sources, func(s *source) bool { return !s.isStateless() })
	if c.hasOwnHandlers || m.conditional {
		return
	}
	for _, s := range c.sources {
		if len(s.predicates) == 0 && s.informer.scope.transform == nil {
			s.owners = m.ownersOf(s, c)
			s.inHost = s.isFor() || len(s.owners) > 0
		}
	}
}

func (s *source) isFor() bool {
	_, is := s.handler.(*handler.EnqueueRequestForObject)
	return is
}

func (s *source) isStateless() bool {
	return (s.isFor() || s.isOwns) && !slices.ContainsFunc(s.predicates, func(it any) bool {
		switch it.(type) {
		case predicate.GenerationChangedPredicate, predicate.ResourceVersionChangedPredicate,
			predicate.LabelChangedPredicate, predicate.AnnotationChangedPredicate:
			return false
		}
		return true
	})
}

// ownersOf tries the handler of an Owns out, on references to each kind that might be the controller's For.
func (m *hostManager) ownersOf(s *source, c *controller) (owners []wit.Owner) {
	if !s.isOwns {
		return nil
	}
	m.mapper.probing = true
	defer func() { m.mapper.probing = false }()
	follows := func(owner wit.Kind, controlling bool) bool {
		reference := metav1.OwnerReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: "owner", Controller: &controlling}
		child := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{reference}}}
		queue := newHostQueue(c.name, nil)
		s.handler.(handler.EventHandler).Create(context.Background(), event.CreateEvent{Object: child}, queue)
		return len(queue.held) > 0
	}
	for _, primary := range c.sources {
		if owner := api.Kind(primary.informer.gvk); primary.isFor() && follows(owner, true) {
			return []wit.Owner{{Kind: owner, ControllerOnly: !follows(owner, false)}}
		}
	}
	return nil
}

// isDeclaredBy says whether a controller has a watch for this informer from its start. A nil controller is the manager's.
func (i *informer) isDeclaredBy(c *controller) bool {
	return i.shared || slices.ContainsFunc(i.sources, func(s *source) bool {
		if c == nil {
			return !s.inHost
		}
		return s.controller == c
	})
}

func (m *hostManager) declareControllers() (declared []wit.Controller) {
	for _, c := range m.controllers {
		declared = append(declared, wit.Controller{Name: c.name, Watches: m.declareWatches(c)})
	}
	own := wit.Controller{Name: ownController, Key: ownKey, Watches: m.declareWatches(nil), ReceivesEvents: m.cache.receivesEvents}
	return append(declared, own)
}

func (m *hostManager) declareWatches(c *controller) (watches []wit.Watch) {
	for _, i := range m.cache.sorted() {
		if !i.isDeclaredBy(c) {
			continue
		}
		watch := i.watch()
		watch.Optional = m.mapper.askedGroups[i.gvk.Group]
		for _, s := range i.sources {
			if s.controller == c && s.inHost {
				watch.KeyByObject = watch.KeyByObject || s.isFor()
				watch.Owners = append(watch.Owners, s.owners...)
			}
		}
		watches = append(watches, watch)
	}
	return watches
}

// checkDeclared makes sure that Setup has asked for no watch in the cluster that it did not ask for with none.
func (m *hostManager) checkDeclared() error {
	for _, i := range m.cache.sorted() {
		if !i.isDeclaredBy(nil) {
			continue
		}
		if _, err := wit.CacheGet(i.name, wit.Key{Namespace: "default", Name: "any"}); api.HasKind(err, wit.BadRequest) {
			return api.Unsupported("watching %s only in some clusters, unless that depends on the RESTMapper having it", i.name)
		}
	}
	return nil
}
